# The candidate that the Job replays. Replace it with your own.
pack:
  name: live
  version: 0.2.0

policies:
  chain: [quality-scorer]

policy:
  quality-scorer:
    min_output_chars: 20
