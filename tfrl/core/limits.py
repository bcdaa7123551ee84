"""Every limit of size, count and nesting on what a user brings."""

MAX_ENVS = 16_384
MAX_PROCESSES = 1024
"""Of threads, workers, environment processes and jobs, each."""
MAX_SEATS = 4096
MAX_HISTORIES = 1_000_000
"""Of a game whose whole tree is walked."""
MAX_EPISODES = 1_000_000
MAX_REPEATS = 10_000
"""Of epochs, critic passes, updates for one step, trials and seeds, each."""
MAX_LAYERS = 128
MAX_WEIGHTS = 100_000_000
"""In the dense layers of one network."""
MAX_CHOICES = 1_000_000
"""Of all the discrete elements of one leaf together."""
MAX_ELEMENTS = 50_000_000
"""In one leaf."""
MAX_LEAVES = 1024
MAX_NESTING = 32
MAX_CONFIG_BYTES = 2**20
MAX_CSV_BYTES = 2**29
MAX_DEMONSTRATION_BYTES = 2**31
MAX_REST_BYTES = 16 * 2**20
MAX_REQUEST_ROWS = 4096
LARGEST_READING = 1e30  # A network's sums must stay below float32's 3.4e38.
