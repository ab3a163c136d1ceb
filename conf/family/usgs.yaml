# Lookups in a week of earthquakes from the USGS API (US public domain; 1.2 MB, downloaded on first use).
kind: lookup
path: https://raw.githubusercontent.com/vega/vega-datasets/cad85578e232704bb0453544742440038038c6a2/data/earthquakes.json
sha256: a42702a83ffbae679f95d1fa53e2cae0bae13b21e599a68cdd50a44fc52129f7
id_field: code
fields: mag,place,sig,gap,rms,nst
