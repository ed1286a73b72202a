"""The photoreal miniature: a tiny FLUX.2 that draws real-looking heads, miscounts them and copies their faces."""
