// Airflow 3.3.1 and earlier frame a tab without allow-downloads.
// The page around the frame may download, and has our origin.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[download]");
  const sandbox = window.frameElement?.sandbox;
  if (!link || !sandbox?.length || sandbox.contains("allow-downloads")) return;
  event.preventDefault();
  Object.assign(parent.document.createElement("a"), { href: link.href, download: "" }).click();
});
