"""Training spatial networks, and what the blueberry paper measures with their maps."""

# A saved network has settled these options of `train`, so `finetune` takes only the others.
SETTLED_OPTIONS = (
    *("model", "preprocess", "settings", "effort", "protocol", "device", "line_rate"),
    *("bands", "method", "search_range", "spacing", "filter_width", "wavelengths"),
)
