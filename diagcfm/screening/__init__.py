"""From a spec to designs: proposing, refining, calibration and selection."""
