site_name: pymc_mrf
docs_dir: manual  # links to the README, docs and examples, so that their relative paths hold
strict: true
theme: readthedocs
exclude_docs: |
  examples/output/
  __pycache__/
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            inherited_members: true
            show_if_no_docstring: false
            show_source: false
            show_bases: false
            filters: ["!^_"]
nav:
  - README.md
  - Guides:
      - docs/fits.md
      - docs/fit_density.md
      - docs/results.md
      - docs/groups.md
      - docs/plane_and_circle.md
      - docs/curves.md
      - docs/disease_maps.md
      - docs/potts.md
      - docs/mixtures.md
      - docs/measurement_error.md
      - docs/changepoints.md
      - docs/hmm.md
  - Models of your own:
      - docs/priors.md
      - docs/graphs.md
      - docs/likelihoods.md
      - docs/continuous.md
      - docs/sampler.md
  - Benchmarks:
      - docs/benchmarks_features.md
      - docs/benchmarks.md
      - docs/benchmarks_density.md
      - docs/benchmarks_groups.md
      - docs/benchmarks_errors.md
      - docs/benchmarks_curves.md
      - docs/benchmarks_maps.md
      - docs/benchmarks_potts.md
      - docs/benchmarks_mixtures.md
      - docs/benchmarks_changes.md
  - docs/calibration.md
  - api.md
  - docs/architecture.md
  - examples/data/README.md
  - CHANGELOG.md
