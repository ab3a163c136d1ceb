# Lookups in CISA's catalogue of known exploited vulnerabilities (CC0; 1.3 MB, downloaded on first use).
kind: lookup
path: https://raw.githubusercontent.com/cisagov/kev-data/eacf03ec6637cc7be6d3d4ed50785493da5126a2/known_exploited_vulnerabilities.json
sha256: 901b1f227941a3879a3e39fcb857bb6f7252bf9d71b63ef08d50a836d5ab1bd2
