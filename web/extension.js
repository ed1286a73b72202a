// Puts the panel on the nodes that send one, in the classic and in the Vue renderer.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { manageBank } from "./bank.js";
import { Card } from "./card.js";
import { html } from "./dom.js";
import { Panel } from "./panel.js";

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
let panelsMade = 0;

app.registerExtension({
  name: "DisCo.Panel",

  init() {
    document.head.append(html("link", { rel: "stylesheet", href: new URL("panel.css", import.meta.url) }));
  },

  setup() {
    const card = new Card();
    api.addEventListener("disco.status", ({ detail }) => {
      const node = nodeOf(detail.node);
      panels.get(node)?.say(detail.text);
      if (isHidden(node)) card.open().say(detail.text);
    });
    api.addEventListener("executed", ({ detail }) => {
      if (detail.output?.disco_panel && isHidden(nodeOf(detail.node))) card.open().show(detail.output.disco_panel);
    });
    for (const ending of ["execution_interrupted", "execution_error"]) api.addEventListener(ending, () => stop(card));
  },

  nodeCreated(node) {
    if (node.comfyClass === "DisCoIdentityBank") {
      const name = () => node.widgets.find((widget) => widget.name === "name").value;
      node.addWidget("button", "Show, forget or erase…", null, () => manageBank(name()), { serialize: false }).serialize = false;
    }
    if (NODES.has(node.comfyClass)) addPanel(node);
  },

  // Switching tabs and undoing make every node anew, and then hand back the results that ComfyUI kept.
  onNodeOutputsUpdated(outputs) {
    const root = app.rootGraph;
    for (const graph of [root, ...root.subgraphs.values()]) {
      const prefix = graph === root ? "" : `${graph.id}:`;
      for (const node of graph.nodes) panels.get(node)?.show(outputs[prefix + node.id]?.disco_panel);
    }
  },
});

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

/** No panel may go on saying that its node is at work. */
function stop(card) {
  card.close();
  for (const graph of [app.rootGraph, ...app.rootGraph.subgraphs.values()]) {
    for (const node of graph.nodes) panels.get(node)?.hush();
  }
}

function addPanel(node) {
  const panel = new Panel();
  panels.set(node, panel);
  panel.element.style.minHeight = `${LEAST_HEIGHT}px`;

  // A type of its own, or after an undo the Vue renderer would go on showing the panel of the node that this replaces.
  const type = `disco_panel_${++panelsMade}`;
  // The option keeps the panel out of the prompt, and the property keeps it out of the saved workflow.
  const options = { serialize: false, hideOnZoom: false, margin: 10, getMinHeight: () => LEAST_HEIGHT + 20 };
  node.addDOMWidget("disco_panel", type, panel.element, options).serialize = false;
  node.setSize([Math.max(node.size[0], LEAST_WIDTH), node.computeSize()[1]]);

  const onExecuted = node.onExecuted;
  node.onExecuted = function (output) {
    onExecuted?.call(this, output);
    panel.show(output?.disco_panel);
  };
}
