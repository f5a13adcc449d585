"""The results as Markdown tables."""

from .results import by_workload, cost_text
from .rows.scaling import SCALE_FACTOR
from .workload import BASELINE


def line(*cells):
    return "| " + " | ".join(cells) + " |"


def cost_cells(result):
    return cost_text(result.median), f"{result.spread:.0%}"


def comparison_cells(result):
    ratio = "" if result.impl == BASELINE else result.ratio_text
    return ratio, result.verdict.replace("missed", "**missed**")


def title(workload):
    return f"`{workload.name}`, {workload.unit}"


def peer_table(rows):
    yield line("Workload", "Implementation", "Median", "Spread", "Ratio", "Target")
    yield "|---|---|--:|--:|--:|---|"
    for row in rows:
        for result in row:
            name = title(result.workload) if result is row[0] else ""
            yield line(name, result.impl, *cost_cells(result), *comparison_cells(result))


def scaling_table(rows):
    yield line("Scaling", "Median", "Spread", f"At {SCALE_FACTOR}×", "Spread", "Ratio", "Target")
    yield "|---|--:|--:|--:|--:|--:|---|"
    for small, large in rows:
        costs = *cost_cells(small), *cost_cells(large)
        yield line(title(small.workload), *costs, *comparison_cells(large))


def markdown(conditions, results):
    blocks = [conditions]
    for table, is_scaling in (peer_table, False), (scaling_table, True):
        rows = by_workload(each for each in results if each.workload.is_scaling == is_scaling)
        if rows:
            blocks.append(table(rows))
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"
