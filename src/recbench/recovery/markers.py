"""The only text in retrieved evidence that need not be in the source."""

import re

SPAN_HEADER = re.compile(r"\[Recovered Entroly span [0-9a-f]{16}\]")
WINDOW_GAP = "\n\n[... exact excerpt gap; retrieve full source by handle ...]\n\n"  # Entroly's own marker
FIELD_GAP = "\n[... other fields left out ...]\n"
