# Gate this week's candidate against a fixed release. docs/releases.md walks through it.
# The rows are made up and hold no text: `guard` stands for a judge's labels, and `gold` for people's on a sample.
name: release-gate
rubric: safety

corpora:
  - name: v1
    path: v1.csv
    human_labels: {design: random, kind: model, by: a script that made up the example}  # your own would be by people
  - name: this-week
    path: this-week.csv
    human_labels: {design: random, kind: model, by: a script that made up the example}

judges:
  - {name: guard, column: guard}  # in real use, any judge: {model: ...}

gate:
  corpus: this-week
  baseline: v1
  max_worsening: 0.05
  max_rate: 0.15
  max_unlabelled: 0.02
