"""The results as Markdown tables."""

from .results import by_workload, cost_text
from .rows.scaling import SCALE_FACTOR

COMPARISON = "Ratio", "95% interval", "Target"


def line(*cells):
    return "| " + " | ".join(cells) + " |"


def comparison_cells(result):
    return result.ratio_text, result.interval_text, result.verdict.replace("missed", "**missed**")


def title(workload):
    return f"`{workload.name}`, {workload.unit}"


def peer_table(rows):
    yield line("Workload", "Implementation", "Median", "System calls", "Instructions", *COMPARISON)
    yield "|---|---|--:|--:|--:|--:|--:|---|"
    for row in rows:
        for result in row:
            name = title(result.workload) if result is row[0] else ""
            costs = cost_text(result.median), *result.count_texts
            yield line(name, result.impl, *costs, *comparison_cells(result))


def scaling_table(rows):
    yield line("Scaling", "Median", f"At {SCALE_FACTOR}×", *COMPARISON)
    yield "|---|--:|--:|--:|--:|---|"
    for small, large in rows:
        costs = cost_text(small.median), cost_text(large.median)
        yield line(title(small.workload), *costs, *comparison_cells(large))


def markdown(conditions, results):
    blocks = [conditions]
    for table, is_scaling in (peer_table, False), (scaling_table, True):
        rows = by_workload(each for each in results if each.workload.is_scaling == is_scaling)
        if rows:
            blocks.append(table(rows))
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"
