# Headroom's own proxy, with its polling, telemetry, reply cache and rate limit off.
kind: headroom_proxy
