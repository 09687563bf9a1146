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
  - Make it hold: [shield.md, mail.md, prompt-guard.md, harden.md, certify.md, serving.md]
  - Adversarial training: [your-model.md, objectives.md, compare.md, verdict.md]
  - Data and models: [data.md, training.md]
  - Evidence: [benchmarks.md, statistics.md, alternatives.md, references.md]
  - Reference: [commands.md, reference/commands.md, reference/python.md, reference/results.md, files.md]
  - development.md
