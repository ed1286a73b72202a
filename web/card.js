// A panel that floats over the canvas, for a node which cannot be seen because it is in a subgraph.

import { html } from "./dom.js";
import { Panel } from "./panel.js";

export class Card {
  #panel = new Panel();
  #element = html(
    "aside",
    { class: "disco-card", "aria-label": "DisCo Distinct People" },
    this.#panel.element,
    html("button", { type: "button", "aria-label": "Close", click: () => this.close() }, "✕"),
  );

  open() {
    if (!this.#element.isConnected) document.body.append(this.#element);
  }

  show(result) {
    if (result) this.#panel.show(result);
    else this.close();
  }

  close() {
    this.#element.remove();
  }
}
