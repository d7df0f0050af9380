site_name: bandwise
strict: true
use_directory_urls: false  # so that the pages can be opened from a folder
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the web
extra_css: [manual.css]
validation:
  omitted_files: warn
  anchors: warn
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/hooks.py:CodeExamples]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members: false
            filters: ["!^_"]
            merge_init_into_class: true
nav:
  - index.md
  - Guides:
      - Classes: tutorial-table.md
      - Quantities: tutorial-quantities.md
      - Genuine or not: unknown.md
      - Another instrument: transfer.md
      - Looking at data: explore.md
      - Cubes: tutorial-cubes.md
      - A sorting line: tutorial-line.md
      - A study: tutorial-study.md
      - The app: app.md
      - Python: python.md
  - Reference:
      - commands.md
      - options.md
      - api.md
      - formats.md
      - cube-formats.md
      - model-file.md
      - sorting.md
      - line.md
      - studies.md
      - clusters.md
      - glossary.md
  - Methods:
      - validation.md
      - replicates.md
      - preprocessing.md
      - auto.md
      - classifiers.md
      - quantities.md
      - regressors.md
      - cubes.md
      - bands.md
      - networks.md
      - spatial.md
      - tuning.md
      - benchmarks.md
      - architecture.md
