"""An editable HDR environment map from one photo."""
