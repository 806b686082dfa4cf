"""The long run: `python -m tests.soundness.run FOLDER`. It resumes from the counts that it keeps in that folder."""

import gc
import json
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import click

from .generator import generated
from .judging import judged, shrunk

# Coprime to the number of kinds of sheet, so that each sample holds them all.
EVERY = {"patient": 7, "thorough": 97, "autograd": 13}


def tally(outcomes):
    counts = Counter(cases=len(outcomes))
    for each in outcomes:
        counts[f"{each.claim.origin}: {each.verdict}"] += 1
        counts[f"topic: {each.claim.topic}"] += 1
        counts["long searches"] += each.thorough
        counts[f"autograd, {each.verdict}: {each.autograd}"] += bool(each.autograd)
        counts[f"fault: {each.fault}"] += bool(each.fault)
    return +counts


def record(folder, seed, sheet, outcomes, options):
    for number, outcome in enumerate(outcomes):
        if outcome.fault:
            small = shrunk(replace(sheet, claims=sheet.claims[: number + 1]), outcome.fault, **options)
            last = judged(small, **options)[-1]
            notes = [outcome.fault, *(last.error or str(last.counterexample)).splitlines()]
            path = folder / f"{seed}-{number}.bp"
            path.write_text("".join(f"# {line}\n" for line in notes) + small.text())
            click.echo(f"{path}: {outcome.fault}")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--cases", default=100_000, show_default=True)
@click.option("--first-seed", default=0, show_default=True)
def main(folder, cases, first_seed):
    folder.mkdir(parents=True, exist_ok=True)
    gc.set_threshold(100_000)  # nearly all that is made stays in caches
    saved = folder / "counts.json"
    counts = Counter(json.loads(saved.read_text()) if saved.exists() else {"next seed": first_seed})
    while counts["cases"] < cases:
        seed, start = counts["next seed"], time.process_time()
        options = {option: seed % every == 0 for option, every in EVERY.items()}
        sheet = generated(seed)
        outcomes = judged(sheet, **options)
        record(folder, seed, sheet, outcomes, options)
        counts.update({**tally(outcomes), "next seed": 1, "processor seconds": time.process_time() - start})
        saved.with_suffix(".new").write_text(json.dumps(counts, indent=1, sort_keys=True))
        saved.with_suffix(".new").replace(saved)
    click.echo(saved.read_text())
    raise SystemExit(any(name.startswith("fault") for name in counts))


if __name__ == "__main__":
    main()
