"""Scenes with known characters, who should follow the prompt, stay themselves, and look good.

`adpo.py` learns from pairs of images, and `online.py` by GRPO. Both score with `scenes.py`.
"""
