"""Population of the Numba cache. Run it as `python -m urbanlens.demo.warm`."""

import numpy as np

from urbanlens.demo.town import generate_town
from urbanlens.features.morphology.new_footprints import CityContext


def warm_kernel_cache() -> None:
    """Compile and cache the morphology kernels by measuring a small town."""
    town = generate_town(blocks_across=4)
    footprints = town.buildings.geometry.to_numpy()
    streets = town.streets.geometry.to_numpy()
    context = CityContext(
        footprints, np.arange(len(footprints)), streets, boundary=None, crossings_join=True
    )
    context.measure_footprint(footprints[0])


if __name__ == "__main__":
    warm_kernel_cache()
