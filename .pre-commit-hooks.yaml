- id: bpproof
  name: bpproof
  description: Refuse a commit whose derivations have a refuted equation.
  entry: bpproof verify --allow-unread
  language: python
  files: \.(bp|tex|md|markdown|qmd|[Rr]md|rst|ipynb)$
  require_serial: true
