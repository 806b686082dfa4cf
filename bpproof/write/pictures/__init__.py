"""Pictures of a model: what each shows, one layout for all, and that layout as TikZ or SVG."""
