"""Remakes the manual's screenshots of ComfyUI. Given a folder, it also saves there each template as it opens.

It needs the files that `make test` fetches, and TAEF2's.
"""

import io
import sys
from pathlib import Path

from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from support.assets import ROOT
from support.comfy import shared_host
from support.comfy_browser import Frontend, frontend
from support.comfy_faces import install_default_pack
from support.comfy_user import LAPTOP, open_template, press_run, show_templates, walk_through
from support.comfy_workflows import WORKFLOWS

IMAGES = ROOT / "docs" / "images"


def main(folder: Path | None) -> None:
    install_default_pack(host := shared_host())
    with frontend(host, size=LAPTOP) as ui:
        ui.set("Comfy.Graph.CanvasInfo", False)
        for step in walk_through(ui):
            save(ui, IMAGES / f"walk-{step}.jpg")
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            show_templates(ui)
            save(ui, folder / "Templates.png")
            ui.page.keyboard.press("Escape")
            for file in WORKFLOWS:
                print(f"{file.stem} opens at {open_template(ui, file.stem):.0%}.")
                save(ui, folder / f"{file.stem}.png")
        save_panel(ui)


def save_panel(ui: Frontend) -> None:
    open_template(ui, "Find repeated faces")
    press_run(ui)
    ui.page.evaluate(
        """() => {
            const node = app.graph.nodes.find(node => node.type === "DisCoDiversityScore");
            app.graph.nodes.forEach(other => other === node || (other.pos = [-2000, 0]));
            node.setSize([720, 560]);
            Object.assign(app.canvas.ds, { scale: 1, offset: [200 - node.pos[0], 130 - node.pos[1]] });
            app.canvas.draw(true, true);
        }"""
    )
    (cell := ui.page.get_by_role("gridcell", name="Faces 1 and 3 look alike").first).hover()
    ui.page.locator(".disco-panel").filter(has=cell).first.screenshot(path=IMAGES / "panel.png")


def save(ui: Frontend, file: Path) -> None:
    ui.page.mouse.move(28, 480)  # an empty part of the side bar
    ui.page.wait_for_timeout(2500)  # for images to load, and for menus to fade
    Image.open(io.BytesIO(ui.page.screenshot())).convert("RGB").save(file, quality=85)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
