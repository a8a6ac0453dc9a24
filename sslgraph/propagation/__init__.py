"""Labels that spread along a graph: harmonic, spreading and Poisson."""
