site_name: unhorse
site_description: Show how a text model is fooled, train one that is harder to fool, and tell whether that helped
use_directory_urls: false  # The site then also opens from the disk.
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another site.
  navigation_depth: 2
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - concepts.md
  - Find what fools a model: [attack.md, threats.md, victims.md, synonyms.md, explain.md]
  - Make it hold: [shield.md, harden.md, certify.md, defences.md, serving.md, your-model.md]
  - Tell whether it helped: [compare.md, verdict.md, study.md]
  - Data and models: [data.md, tasks.md, training.md, language-models.md]
  - Methods: [objectives.md, hardened-model.md, statistics.md]
  - Evidence: [benchmarks.md, findings.md, alternatives.md, references.md]
  - Reference: [commands.md, reference/commands.md, reference/python.md, reference/results.md, files.md]
  - development.md
