export const byId = (id) => document.getElementById(id)

/** Strings become text nodes, so no name is ever read as HTML. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties)
  made.append(...children)
  return made
}

/** Leaves the same text alone, which keeps a selection and spares a screen reader the repeat. */
export function setText(node, text, className = node.className) {
  if (node.textContent !== text) node.textContent = text
  node.className = className
}
