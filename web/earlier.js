// Results of earlier jobs, for a node that ComfyUI finds in its cache and does not report again.
// That it is cached is not enough, since the cache can hold one node with several settings.

const MOST_KEPT = 100;

const kept = new Map(); // oldest first

/** `source` is the node whose run gave these messages: the node itself, or the sampler that Distinct People serves. */
export function keep(prompt, node, source, messages) {
  if (!prompt?.[source]) return;
  const inputs = upstream(prompt, source);
  kept.delete(node + inputs);
  kept.set(node + inputs, { node, source, inputs, messages });
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
}

/** Those that still hold for this prompt, of which ComfyUI has these nodes in its cache. */
export const stillTrue = (prompt, cached) =>
  [...kept.values()].filter(({ source, inputs }) => cached.includes(source) && inputs === upstream(prompt, source));

/** A node and all that feeds it, as text. */
function upstream(prompt = {}, id) {
  const ids = new Set([id]);
  for (const each of ids)
    for (const value of Object.values(prompt[each]?.inputs ?? {})) if (Array.isArray(value)) ids.add(String(value[0]));
  return JSON.stringify([...ids].map((each) => [each, prompt[each]?.class_type, prompt[each]?.inputs]));
}
