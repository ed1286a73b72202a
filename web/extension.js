// Puts the panel on the nodes that send one, in the classic and in the Vue renderer.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { manageBank } from "./bank.js";
import { Card } from "./card.js";
import { html } from "./dom.js";
import { Panel } from "./panel.js";
import { activeResults, followJobs } from "./results.js";

const NODES = new Set([
  "DisCoCountScore",
  "DisCoDistinctPeople",
  "DisCoDiversityScore",
  "DisCoDuplicateDetector",
  "DisCoIdentityBank",
  "DisCoPickBest",
  "DisCoRepairDuplicates",
  "DisCoReward",
  "DisCoSampleUntilDistinct",
]);
const LEAST_WIDTH = 520;
const LEAST_HEIGHT = 320;

const panels = new WeakMap();
const card = new Card();
let carded; // the id of the node that the card stands for
let panelsMade = 0;

app.registerExtension({
  name: "DisCo.Panel",

  init() {
    document.head.append(html("link", { rel: "stylesheet", href: new URL("panel.css", import.meta.url) }));
  },

  setup() {
    followJobs((id) => {
      if (id !== undefined && isHidden(nodeOf(id))) {
        carded = String(id);
        card.open();
      }
      refresh();
    });
    api.addEventListener("disco.notice", ({ detail }) =>
      app.extensionManager.toast.add({ severity: "warn", summary: "DisCo", detail: detail.text, life: 15000 }),
    );
  },

  nodeCreated(node) {
    if (node.comfyClass === "DisCoIdentityBank") {
      const name = () => node.widgets.find((widget) => widget.name === "name").value;
      node.addWidget("button", "Show, forget or erase…", null, () => manageBank(name()), { serialize: false }).serialize = false;
    }
    if (NODES.has(node.comfyClass)) addPanel(node);
  },

  // Switching tabs and undoing make every node anew, and then call this. So does opening a job from the history.
  onNodeOutputsUpdated: (outputs) => refresh(outputs),
});

function refresh(outputs = app.nodeOutputs) {
  const [root, results] = [app.rootGraph, activeResults()];
  const ofNode = new Map([...(results ?? [])].map(([id, result]) => [nodeOf(id), result]));
  for (const graph of [root, ...root.subgraphs.values()]) {
    const kept = (node) => ({ messages: outputs[graph === root ? node.id : `${graph.id}:${node.id}`]?.disco_panel });
    for (const node of graph.nodes) panels.get(node)?.show(results ? ofNode.get(node) : kept(node));
  }
  card.show(results?.get(carded));
}

/** The node of an id such as "12:5", which is node 5 in the subgraph that node 12 stands for. */
function nodeOf(id) {
  let [graph, node] = [app.rootGraph, undefined];
  for (const part of String(id).split(":")) {
    node = graph?.getNodeById(part);
    graph = node?.subgraph;
  }
  return node;
}

const isHidden = (node) => node?.comfyClass === "DisCoDistinctPeople" && node.graph !== app.canvas.graph;

function addPanel(node) {
  const panel = new Panel();
  panels.set(node, panel);
  panel.element.style.minHeight = `${LEAST_HEIGHT}px`;

  // A type of its own, or after an undo the Vue renderer would go on showing the panel of the node that this replaces.
  const type = `disco_panel_${++panelsMade}`;
  // The option keeps the panel out of the prompt, and the property keeps it out of the saved workflow.
  // ComfyUI's properties panel would draw the widget too, and leave its own width on it.
  const size = { margin: 10, getMinHeight: () => LEAST_HEIGHT + 20 };
  const options = { serialize: false, hideOnZoom: false, hideInPanel: true, ...size };
  node.addDOMWidget("disco_panel", type, panel.element, options).serialize = false;
  node.setSize([Math.max(node.size[0], LEAST_WIDTH), node.computeSize()[1]]);
  panel.element.addEventListener("wheel", zoomCanvas);
}

/** The wheel does over a panel what it does elsewhere, unless there is a long verdict to scroll. */
function zoomCanvas(event) {
  const text = event.target.closest(".disco-verdict");
  if (event.defaultPrevented || text?.scrollHeight > text?.clientHeight) return;
  event.preventDefault();
  app.canvas.canvas.dispatchEvent(new WheelEvent("wheel", event));
}
