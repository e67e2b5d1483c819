# The manual as a site. hooks.py takes the navigation from index.md.
site_name: dslc
docs_dir: ..
site_dir: ../../build/manual
use_directory_urls: false
exclude_docs: |
  *.py
  *.yml
  __pycache__/
hooks: [hooks.py]
watch: [../../CHANGELOG.md, ../../CONTRIBUTING.md]

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # it would come from another host; Pygments colours the code instead
extra_css: [site/tables.css]
extra_javascript: [search/main.js, site/queries.js]

markdown_extensions:
  - toc: {permalink: "#"}
  - codehilite: {guess_lang: false, noclasses: true, pygments_style: xcode}

plugins:
  - search: {separator: '[^\w]+', min_search_length: 2}
