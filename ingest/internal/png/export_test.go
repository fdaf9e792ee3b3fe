package png

// Paeth is the predictor of filter 4.
var Paeth = paeth
