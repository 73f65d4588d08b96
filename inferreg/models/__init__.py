"""The models. Each fits, summarises and cross-checks itself; `registry.MODELS` lists them."""
