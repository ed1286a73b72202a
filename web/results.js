// What each panel of each open workflow should show: its latest run, or nothing.
// ComfyUI's own record will not do. It outlasts a failed run, and gives a result to whichever tab is in front.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { keep, stillTrue } from "./earlier.js";

const byWorkflow = new WeakMap(); // of Maps, from a node's id to its `{ messages }` or `{ status }`
const queued = new Map(); // a job's id to its `{ workflow, prompt }`

const activeWorkflow = () => app.extensionManager.workflow.activeWorkflow;

/** It is undefined until a job reports while this workflow is open. */
export const activeResults = () => byWorkflow.get(activeWorkflow());

function resultsOf(workflow) {
  if (!byWorkflow.has(workflow)) byWorkflow.set(workflow, new Map());
  return byWorkflow.get(workflow);
}

/** `changed` is called when the workflow in front has something else to show, with the id of a node that reported. */
export function followJobs(changed) {
  let job, unanswered;

  const queuePrompt = api.queuePrompt;
  api.queuePrompt = async function (...parameters) {
    const request = (unanswered = { workflow: activeWorkflow(), prompt: parameters[1]?.output });
    const reply = await queuePrompt.apply(this, parameters).finally(() => (unanswered = undefined));
    if (!request.hasStarted) queued.set(reply.prompt_id, request);
    return reply;
  };

  // A job can start before its id comes back. One from before the page was loaded goes to the workflow in front.
  function start(id) {
    const request = queued.get(id) ?? unanswered ?? { workflow: activeWorkflow() };
    request.hasStarted = true;
    queued.delete(id);
    job = { ...request, reported: new Set(), cached: [], samplings: {} };
  }

  function report(node, result, source = node) {
    if (!job) start(); // the page was loaded in the middle of it
    resultsOf(activeWorkflow()); // so that it never falls back on ComfyUI's record, which may now hold another's
    resultsOf(job.workflow).set(node, result);
    job.reported.add(node);
    if (result.messages) keep(job.prompt, node, source, result.messages);
    if (job.workflow === activeWorkflow()) changed(node);
  }

  /** A sampler runs once for each item of a list, and each time adds its pages. */
  function reportSampling({ node, sampler, output }) {
    if (!job) start();
    const messages = [...(job.samplings[[node, sampler]] ?? []), ...output.disco_panel];
    job.samplings[[node, sampler]] = messages;
    report(node, { messages }, sampler);
  }

  function end(hasSucceeded) {
    if (!job) return;
    const results = resultsOf(job.workflow);
    for (const [node, { messages }] of results)
      if (!job.reported.has(node) || (!messages && !hasSucceeded)) results.delete(node);
    for (const { node, messages } of hasSucceeded ? stillTrue(job.prompt, job.cached) : [])
      if (!job.reported.has(node)) results.set(node, { messages });
    job = undefined;
    changed();
  }

  const on = (event, listener) => api.addEventListener(event, ({ detail }) => listener(detail));
  // What a job with no client says, such as a script's, reaches every page.
  const onOwn = (event, listener) => on(event, (detail) => detail.client === api.clientId && listener(detail));
  on("execution_start", ({ prompt_id }) => start(prompt_id));
  on("execution_cached", ({ nodes }) => job?.cached.push(...nodes.map(String)));
  onOwn("disco.status", ({ node, text }) => report(node, { status: text }));
  onOwn("disco.sampled", reportSampling);
  on("executed", ({ node, output }) => output?.disco_panel && report(String(node), { messages: output.disco_panel }));
  on("execution_success", () => end(true));
  on("execution_error", () => end(false));
  on("execution_interrupted", () => end(false));
  on("graphCleared", () => byWorkflow.delete(activeWorkflow()));
}
