// What each panel of each open workflow should show: its latest run, or nothing.
// ComfyUI's own record will not do. It outlasts a failed run, and gives a result to whichever tab is in front.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const byWorkflow = new WeakMap(); // of Maps, from a node's id to its `{ messages }` or `{ status }`
const queuedFrom = new Map(); // a job's id to its workflow

export const activeWorkflow = () => app.extensionManager.workflow.activeWorkflow;

/** It is undefined until a job reports while this workflow is open. */
export const activeResults = () => byWorkflow.get(activeWorkflow());

function resultsOf(workflow) {
  if (!byWorkflow.has(workflow)) byWorkflow.set(workflow, new Map());
  return byWorkflow.get(workflow);
}

/** `changed` is called when the workflow in front has something else to show, with the id of a node that reported. */
export function followJobs(changed) {
  const queuePrompt = api.queuePrompt;
  api.queuePrompt = async function (...parameters) {
    const workflow = activeWorkflow();
    const reply = await queuePrompt.apply(this, parameters);
    queuedFrom.set(reply.prompt_id, workflow);
    return reply;
  };

  let job;
  // A job can start before its id comes back, or come from elsewhere. Then it belongs to the workflow in front.
  const start = (id) => (job = { id, workflow: queuedFrom.get(id) ?? activeWorkflow(), reported: [], cached: [] });

  function report(node, result) {
    if (!job) start(); // the page was loaded in the middle of it
    resultsOf(activeWorkflow()); // so that it never falls back on ComfyUI's record, which may now hold another's
    resultsOf(job.workflow).set(String(node), result);
    job.reported.push(String(node));
    if (job.workflow === activeWorkflow()) changed(node);
  }

  function end(hasSucceeded) {
    if (!job) return;
    const results = resultsOf(job.workflow);
    for (const [node, { messages }] of results) {
      const holds = job.reported.includes(node) || (hasSucceeded && job.cached.includes(node));
      if (!holds || (!messages && !hasSucceeded)) results.delete(node);
    }
    queuedFrom.delete(job.id);
    job = undefined;
    changed();
  }

  const on = (event, listener) => api.addEventListener(event, ({ detail }) => listener(detail));
  on("execution_start", ({ prompt_id }) => start(prompt_id));
  on("execution_cached", ({ nodes }) => job?.cached.push(...nodes.map(String)));
  on("disco.status", ({ node, text }) => report(node, { status: text }));
  on("executed", ({ node, output }) => output?.disco_panel && report(node, { messages: output.disco_panel }));
  on("execution_success", () => end(true));
  on("execution_error", () => end(false));
  on("execution_interrupted", () => end(false));
  on("graphCleared", () => byWorkflow.delete(activeWorkflow()));
}
