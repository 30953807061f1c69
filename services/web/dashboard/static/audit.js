// The audit trail is searched by days in the reader's own zone, in which its times are shown.

import { byId } from "./page.js";

const [first, last] = [byId("first-day"), byId("last-day")];

function showDay(input, moment) {
  input.valueAsDate = new Date(Date.UTC(moment.getFullYear(), moment.getMonth(), moment.getDate()));
}

function midnight(input, daysLater) {
  const moment = new Date(`${input.value}T00:00`);
  moment.setDate(moment.getDate() + daysLater);
  return moment.toISOString();
}

if (first.dataset.moment) showDay(first, new Date(first.dataset.moment));
if (last.dataset.moment) showDay(last, new Date(new Date(last.dataset.moment) - 1));

byId("filters").addEventListener("formdata", ({ formData }) => {
  if (first.value) formData.set("since", midnight(first, 0));
  if (last.value) formData.set("until", midnight(last, 1));
});
