"""Convert a LoRA to the portable layout, which ComfyUI and diffusers both load at its trained strength."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from disco_core.errors import DiscoError
from training.common.cli import plain_errors


@dataclass(frozen=True)
class Export:
    """Write a LoRA as one file that ComfyUI's and diffusers' own loaders apply at its trained strength."""

    adapter: tyro.conf.Positional[str]
    """A file, a PEFT or run folder, or Qualcomm-AI-Research/disco for the authors' adapter (non-commercial)."""
    output: Path
    """The .safetensors file to write."""
    alpha: float | None = None
    """The lora_alpha it was trained with. Only for a file that has lost its adapter_config.json."""
    overwrite: bool = False
    """Replace the output if it exists. The input is never replaced."""


def export(options: Export) -> str:
    """Write the file, and say what was written."""
    # Imported here so that --help does not wait for torch.
    from disco_core.lora import find_lora, likely_model, read_lora_with_note, save_lora
    from disco_core.lora.reading import weights_file

    output = options.output
    if output.suffix != ".safetensors" or output.is_dir():
        raise DiscoError(f"--output must name a .safetensors file, not {output}.")
    source = weights_file(find_lora(options.adapter))
    if output.exists() and source.exists() and output.samefile(source):
        raise DiscoError(f"{output} is the input. Choose another --output.")
    if output.exists() and not options.overwrite:
        raise DiscoError(f"{output} exists. Choose another --output, or pass --overwrite.")
    lora, note = read_lora_with_note(source, options.alpha)
    save_lora(lora, output)
    return f"Wrote {len(lora)} modules to {output}. It looks made for {likely_model(lora)}. {note}"


if __name__ == "__main__":
    with plain_errors():
        print(export(tyro.cli(Export)))
