"""Runs the examples in README.md and docs/. Each page starts in an empty folder, and its blocks run in order.

The word after a block's opening fence says what is done with it:

python   is run, in one namespace for the page; as a doctest if it starts with `>>>`.
bp       is read, and each claim must be proved, unless its first line ends in `# refuted` or `# unknown`.
         If the block starts with a comment such as `# net.bp`, it is saved under that name.
console  each `$ bpproof ...` or `$ ./run ...` must print the lines that follow it, in which `...` matches anything.
         A command that is shown with no output must succeed.
others   (`text`, `sh`, ...) are not run.
"""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import bpproof

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page):
    return MarkdownIt().parse(page.read_text(encoding="utf-8"))


def run_python(code, place, namespace):
    if not code.startswith(">>>"):
        exec(compile(code, place, "exec"), namespace)
        return
    test = doctest.DocTestParser().get_doctest(code, namespace, place, place, 0)
    assert not doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed, place
    namespace.update(test.globs)


def run_bp(code, place):
    if name := re.match(r"# (\S+\.bp)\n", code):
        Path(name[1]).write_text(code, encoding="utf-8")
    model = bpproof.loads(code, place)
    for result in bpproof.verify(model).claims if model.claims else ():
        marked = re.search(r"# (refuted|unknown)$", code.split("\n")[result.line - 1])
        assert result.verdict == (marked[1] if marked else "proved"), f"{place}, {result.name}: {result.message}"


def run_console(session, place, run):
    for command, _, shown in (part.partition("\n") for part in re.split(r"^\$ ", session, flags=re.M)[1:]):
        program, *arguments = shlex.split(command, comments=True)
        assert program in ("bpproof", "./run"), f"{place}: put other programs in an `sh` block"
        if any(argument.endswith(".pdf") for argument in arguments) and not shutil.which("pdflatex"):
            continue
        result = run(*arguments)
        matches = doctest.OutputChecker().check_output(shown, result.output, FLAGS)
        assert matches if shown.strip() else result.exit_code == 0, f"{place}: {command}\n{result.output}"


@each_page
def test_examples(page, run):
    namespace = {"__name__": "__main__"}
    for block in (token for token in tokens(page) if token.type == "fence"):
        place = f"{page.name}:{block.map[0] + 1}"
        if block.info == "python":
            run_python(block.content, place, namespace)
        elif block.info == "bp":
            run_bp(block.content, place)
        elif block.info == "console":
            run_console(block.content, place, run)


@each_page
def test_links_lead_somewhere(page):
    links = [child.attrs["href"] for token in tokens(page) for child in token.children or () if "href" in child.attrs]
    local = [link.partition("#")[0] for link in links if "://" not in link]
    assert [link for link in local if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_a_wrong_example_fails(run):
    with pytest.raises(AssertionError):
        run_python(">>> 1 + 1\n3\n", "here", {})
    with pytest.raises(AssertionError):
        run_bp("input x\nclaim c: d(x^2, x) = x\n", "here")
    with pytest.raises(AssertionError):
        run_console("$ bpproof --version\nbpproof 0.0.0\n", "here", run)
    with pytest.raises(AssertionError):
        run_console("$ bpproof verify missing.bp\n", "here", run)
