"""How often a hint undoes a slip of one token: `python tests/benchmarks/slips.py SEED SLIPS_PER_FILE [-v]`.

The slips are made in the text of the library's claims, with no knowledge of how hints are found. Only those that are
refuted count. A mend is `exact` if its edits, made in the file, bring back the claim, up to the order of terms and
factors.
"""

import random
import re
import sys
from collections import Counter
from statistics import median, quantiles
from time import process_time

import bpproof
from bpproof import library
from bpproof.hints.trees import unordered
from bpproof.model.text import text
from bpproof.verdicts import Judge

NAME = r"(?<![\w.])[^\W\d]\w*"
OPERAND = r"\w+(\{[^}]*\})?(\[[^]]*\])?(?![\w('.^\[{])"
SWAPS = [
    (r" \+ ", " - "), (r" - ", " + "), (r"(?<![\w)\]} ])-|^-|(?<=, )-", ""), (r"\.T\b", ""), (r"(?= @ )", ".T"),
    (r"'", ""), (r"\b(sigma|sigmoid|tanh|f)\(", r"\1'("), (r"[+-]1(?=[}\]])", ""), (r"(?<=[a-z])\}", "+1}"),
    (r"(?<=[a-z])\}", "-1}"), (r"\[(\w+), ?(\w+)", r"[\2,\1"), (r" @ ", " * "), (r" \* ", " @ "), (r" / ", " * "),
    (r" \* ", " / "), (r"\^\d", ""), (rf" [*/] {OPERAND}", ""), (rf" [+-] {OPERAND}(?! [*/@])", ""),
    (r"\bsum\(", "mean("), (r"\bmean\(", "sum("), (r"\b2\b", "3"), (r"\b1\b", "2"), (r"\bsqrt\(", "("),
    (r"\bsum\((?![a-z](,| in))", "("), (r" > ", " < "),
]  # fmt: skip


def offsets(source, span):
    starts = [0, *(match.end() for match in re.finditer("\n", source))]
    return starts[span.line - 1] + span.start, starts[span.end_line - 1] + span.end


def slipped(model, claim, chance):
    """The file with one token of one later side changed, or None."""
    start, end = offsets(model.source, chance.choice(claim.side_spans[1 : len(claim.sides)]))
    side = model.source[start:end]
    words = sorted(set(re.findall(NAME, model.source[slice(*offsets(model.source, claim.span))])))
    names = list(model.network.clauses)
    indices = [word for word in words if len(word) == 1 and word not in names and word != "d"]
    swaps = SWAPS + [
        (rf"(?<![\w.])({'|'.join(group)})\b(?!\()", chance.choice(group)) for group in (names, indices) if group
    ]
    options = [(found, new) for pattern, new in swaps if (found := list(re.finditer(pattern, side)))]
    if not options:
        return None
    found, new = chance.choice(options)
    match = chance.choice(found)
    return model.source[: start + match.start()] + match.expand(new) + model.source[start + match.end() :]


def edited(source, edits):
    for edit in sorted(edits, key=lambda edit: offsets(source, edit.span), reverse=True):
        start, end = offsets(source, edit.span)
        source = source[:start] + edit.new + source[end:]
    return source


def judged(source, number):
    """The earlier claims are judged first, since they may be lemmas."""
    model = bpproof.loads(source)
    judge, checked = Judge(model.network), [model.checked(claim) for claim in model.claims[: number + 1]]
    return model, judge, [judge.claim(each) for each in checked][-1]


def outcome(source, number, original, result):
    edits = [edit for link in result.links for edit in link.edits]
    if not edits:
        hints = " ".join(hint for link in result.links for hint in link.hints)
        return "derived form" if "derived" in hints else "special case" if "as written" in hints else "nothing"
    source = edited(source, edits)
    mended = bpproof.loads(source).claims[number]
    if list(map(unordered, mended.sides)) == list(map(unordered, original.sides)) and mended.loops == original.loops:
        return "exact mend"
    return "other mend" if judged(source, number)[2].verdict == "proved" else "mend of one link only"


def main(seed, per_file, verbose):
    counts, seconds = Counter(), []
    for name, path in library.entries().items():
        chance, model, seen = random.Random(f"{seed} {name}"), bpproof.load(path), set()
        claims = [(n, claim) for n, claim in enumerate(model.claims) if len(claim.sides) > 1]
        for number, claim in chance.choices(claims, k=10 * per_file) if claims else ():
            source = slipped(model, claim, chance)
            if len(seen) == per_file or source in (None, model.source, *seen):
                continue
            try:
                wrong, judge, result = judged(source, number)
            except bpproof.InputError:
                continue
            if result.verdict != "refuted":
                continue
            seen.add(source)
            start = process_time()
            result = judge.hinted(wrong, wrong.claims[number], result)
            seconds.append(process_time() - start)
            counts[kind := outcome(source, number, claim, result)] += 1
            if verbose and (kind != "exact mend" or seconds[-1] > 0.7):
                print(
                    f"{name}, {kind}, {seconds[-1]:.2f} s",
                    *(" = ".join(map(text, c.sides)) for c in (claim, wrong.claims[number])),
                    sep="\n  ",
                )
                print("  ", [link.hints for link in result.links if link.hints], flush=True)
    print(f"{len(seconds)} slips:", dict(counts.most_common()))
    print(f"seconds: median {median(seconds):.3f}, 9 in 10 {quantiles(seconds, n=10)[-1]:.3f}, most {max(seconds):.3f}")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), "-v" in sys.argv)
