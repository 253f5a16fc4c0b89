// Puts subagents under their parents.

/** @import { Row } from "./api.js" */

/**
 * The rows in tree order, each with its depth. A family stands where its first member stood.
 * @type {(rows: Row[]) => {row: Row, depth: number}[]}
 */
export function asTree(rows) {
  const byLabel = new Map(rows.map((row) => [row.label, row]));
  /** @type {Map<Row | null, Set<Row>>} */
  const children = new Map();
  /** @type {Set<Row>} */
  const placed = new Set();

  /** @type {(child: Row) => Row | null} */
  const parentOf = (child) => (child.kind === "subagent" && byLabel.get(child.parent_label ?? "")) || null;
  for (const first of rows) {
    for (let row = /** @type {Row | null} */ (first); row && !placed.has(row);) {
      const parent = parentOf(row);
      placed.add(row);
      children.set(parent, (children.get(parent) ?? new Set()).add(row));
      row = parent;
    }
  }

  /** @type {(parent: Row | null, depth: number) => {row: Row, depth: number}[]} */
  const below = (parent, depth) => [...(children.get(parent) ?? [])].map((row) => ({ row, depth })).reverse();
  const ordered = [];
  for (let pending = below(null, 0), next; (next = pending.pop());) {
    ordered.push(next);
    for (const child of below(next.row, next.depth + 1)) pending.push(child);
  }
  return ordered;
}
