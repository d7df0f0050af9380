"""From labelled data to a validated model: what `train`, `tune`, `finetune`, `select` and `study` share."""
