// Registers the height layer of the map: its colour classes, and the lines of its popup.
const HEIGHT_SOURCE_LABELS = {
  measured: "measured",
  floors: "from its floors",
  estimated: "estimated",
};

function formatBestHeight(row) {
  const height = row.height_best_m ?? row.height_m;
  return `${height.toFixed(1)} m, ${HEIGHT_SOURCE_LABELS[row.height_source ?? "estimated"]}`;
}

function formatHeightInterval(row) {
  if (row.height_low_m === null) return "No calibrated interval";
  return `90% interval: ${row.height_low_m.toFixed(1)} to ${row.height_high_m.toFixed(1)} m`;
}

MODELS.height = {
  ...BUILDINGS,
  title: "Height",
  colours: ["#f1d24b", "#7ad151", "#22a884", "#2a788e", "#414487", "#440154"],
  breaks: [5, 8, 12, 18, 30],
  labels: ["under 5 m", "5–8 m", "8–12 m", "12–18 m", "18–30 m", "over 30 m"],
  lines: (row) => [
    formatBestHeight(row),
    row.floors_measured && `Known floors: ${row.floors_measured}`,
    `Estimate: ${row.height_m.toFixed(1)} m, floors: ${row.floors}`,
    formatHeightInterval(row),
  ],
};
