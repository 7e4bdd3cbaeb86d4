// The energy layer of the map.
MODELS.energy = {
  ...BUILDINGS,
  title: "Chance of being efficient",
  colours: DIVERGING,
  breaks: [0.2, 0.4, 0.6, 0.8],
  labels: ["under 20%, or recorded low", "20–40%", "40–60%", "60–80%", "over 80%, or recorded high", "not a home"],
  lines: (row) => [
    row.efficiency
      ? `Efficiency: ${row.efficiency_best ?? row.efficiency}, ${row.efficiency_source ?? "estimated"}`
      : "Not a home",
    row.efficiency && `Estimated chance of high: ${Math.round(100 * row.p_high)}%`,
    row.band_recorded && `Recorded band: ${row.band_recorded}`,
  ],
};
