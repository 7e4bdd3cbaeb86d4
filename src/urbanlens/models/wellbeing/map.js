// The wellbeing layer of the map.
MODELS.wellbeing = {
  minzoom: 6,
  maxzoom: 13,
  zoom: 13,
  title: "Wellbeing",
  colours: DIVERGING,
  breaks: [3, 5, 7, 9],
  labels: ["deciles 1–2, worst off", "3–4", "5–6", "7–8", "9–10, best off", "no photos"],
  lines: (row) => [
    row.decile ? `Decile ${row.decile} of 10` : "No photos",
    `From ${row.n_locations} locations`,
    row.decile_observed && `Observed: ${row.decile_observed}`,
  ],
};
