// The templates' samples are in ComfyUI's temp folder. Load Image's menu lists none from there, and would call them missing.

import { app } from "../../scripts/app.js";

const SAMPLE = /^disco\/\w+\.jpg \[temp\]$/;

app.registerExtension({
  name: "DisCo.Samples",

  loadedGraphNode(node) {
    const menu = node.comfyClass === "LoadImage" && node.widgets.find((widget) => widget.name === "image");
    if (!menu || !SAMPLE.test(menu.value) || !Array.isArray(menu.options.values)) return;
    // A copy, since all Load Image nodes share their list.
    menu.options.values = [...new Set([menu.value, ...menu.options.values])];
  },
});
