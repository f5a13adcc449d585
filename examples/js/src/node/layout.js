// Where Node breaks lines when it prints an array or an object.
"use strict";

const WIDTH = 80;
/** An object goes on one line only if it has at most this many levels. */
const MOST_LEVELS_ON_A_LINE = 3;
const MOST_COLUMNS = 12;

/**
 * Sets many short items in aligned columns, and gives the rows. The number of columns makes the
 * block about square. `more` is the note about items that were left out, if there is one.
 */
function inColumns(items, more, indent, areNumbers) {
  const cells = items.map((item) => item.length + 2);
  const [widest, total] = [Math.max(...cells), cells.reduce((sum, cell) => sum + cell)];
  const areAlike = total / widest > 5 || widest <= 8;
  if (widest * 3 + indent >= WIDTH || !areAlike) return [...items, ...more];
  const raggedness = Math.sqrt(widest - total / (items.length + more.length));
  const cell = Math.max(widest - 3 - raggedness, 1);
  const square = Math.round(Math.sqrt(2.5 * cell * items.length) / cell);
  const count = Math.min(square, Math.floor((WIDTH - indent) / widest), MOST_COLUMNS);
  if (count <= 1) return [...items, ...more];

  const widthOf = (column) => Math.max(...cells.filter((_, at) => at % count === column)) - 2;
  const widths = Array.from({ length: count }, (_, column) => widthOf(column));
  const rows = Array.from({ length: Math.ceil(items.length / count) }, (_, row) => {
    const own = items.slice(row * count, (row + 1) * count);
    if (areNumbers) return own.map((item, column) => item.padStart(widths[column])).join(", ");
    const padded = own.map((item, column) => `${item},`.padEnd(widths[column] + 2));
    return padded.slice(0, -1).join("") + own.at(-1);
  });
  return [...rows, ...more];
}

/** Puts `items` between brackets, on one line if that is allowed and they fit. */
function enclose(open, items, close, { indent, levels, mustBreak }) {
  const length = items.reduce((sum, item) => sum + item.length + 2, open.length + indent + 10);
  const line = `${open} ${items.join(", ")} ${close}`;
  const fits = levels < MOST_LEVELS_ON_A_LINE && length <= WIDTH && !line.includes("\n");
  if (fits && !mustBreak) return line;
  const margin = `\n${" ".repeat(indent)}`;
  return `${open}${margin}  ${items.join(`,${margin}  `)}${margin}${close}`;
}

module.exports = { enclose, inColumns };
