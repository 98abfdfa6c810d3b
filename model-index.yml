# Written by tools/write_model_index.py, which keeps `Results`. See docs/weights.md.
Import:
- configs/acnet/metafile.yml
- configs/aognet/metafile.yml
- configs/ivr/metafile.yml
- configs/resnet/metafile.yml
- configs/rla/metafile.yml
- configs/vsram/metafile.yml
