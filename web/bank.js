// A dialog that shows what an identity bank holds, forgets one picture, or erases it all.

import { api } from "../../scripts/api.js";
import { html } from "./dom.js";

export function manageBank(name) {
  const dialog = html("dialog", { class: "disco-bank", close: () => dialog.remove() });
  const button = (text, click) => html("button", { type: "button", click }, text);
  const close = () => button("Close", () => dialog.close());

  async function show(skip, action = {}) {
    const request = { method: "POST", headers: { "Content-Type": "application/json" } };
    const reply = await api.fetchApi("/disco/bank", { ...request, body: JSON.stringify({ name, skip, ...action }) });
    const { error, pictures, faces, page, shown } = await reply.json();
    if (error) return dialog.replaceChildren(html("p", { role: "alert" }, error), close());

    const picture = ({ id, text, jpeg }) =>
      html(
        "figure",
        {},
        jpeg ? html("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: id }) : "",
        html("figcaption", {}, text),
        button("Forget", () => show(skip, { forget: id })),
      );
    const erase = () => confirm(`Erase all ${faces} faces of the bank "${name}" for good?`) && show(0, { erase: true });
    dialog.replaceChildren(
      html("header", {}, html("h2", {}, `The bank "${name}": ${faces} faces in ${pictures} pictures`), close()),
      html("section", {}, ...shown.map(picture)),
      html(
        "footer",
        {},
        skip ? button("Newer", () => show(skip - page)) : "",
        skip + page < pictures ? button("Older", () => show(skip + page)) : "",
        html("p", {}),
        faces ? button("Erase the bank", erase) : "",
      ),
    );
  }

  document.body.append(dialog);
  dialog.showModal();
  return show(0);
}
