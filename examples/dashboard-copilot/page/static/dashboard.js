// An ordinary dashboard, which knows nothing of mobpack.

const CALM = [0.2, 0.3, 0.2, 0.2, 0.4, 0.3, 0.2, 0.3, 0.3, 0.2, 0.3, 0.2];
const NOISY = [0.6, 0.9, 0.5, 0.7, 1.1, 0.6, 0.8, 0.5, 0.9, 0.7, 0.6, 0.8];
const RISING = [0.4, 0.3, 0.4, 0.4, 0.3, 0.4, 0.5, 0.4, 1.9, 2.8, 3.0, 3.1];
const RECOVERED = [0.3, 0.3, 2.2, 2.6, 1.1, 0.4, 0.3, 0.3, 0.2, 0.3, 0.3, 0.3];

const REGIONS = {
  "eu-west": [
    { name: "storefront", requestsPerMinute: 18400, p95Ms: 120, errors: CALM },
    { name: "search", requestsPerMinute: 9200, p95Ms: 210, errors: NOISY },
    { name: "checkout", requestsPerMinute: 1350, p95Ms: 940, errors: RISING },
    { name: "accounts", requestsPerMinute: 4100, p95Ms: 85, errors: CALM },
  ],
  "us-east": [
    { name: "storefront", requestsPerMinute: 26900, p95Ms: 135, errors: CALM },
    { name: "search", requestsPerMinute: 14700, p95Ms: 230, errors: RECOVERED },
    { name: "checkout", requestsPerMinute: 2080, p95Ms: 310, errors: CALM },
    { name: "accounts", requestsPerMinute: 6300, p95Ms: 90, errors: NOISY },
  ],
};

const choice = document.querySelector("select");
const body = document.querySelector("tbody");

export const region = () => choice.value;
export const services = () => REGIONS[region()];

export function highlight(name) {
  for (const row of body.rows) row.classList.toggle("marked", row.cells[0].textContent === name);
}

function draw() {
  body.replaceChildren();
  for (const { name, requestsPerMinute, p95Ms, errors } of services()) {
    const row = body.insertRow();
    for (const text of [
      name,
      requestsPerMinute.toLocaleString(),
      `${p95Ms} ms`,
      `${errors.at(-1)}%`,
    ]) {
      row.insertCell().textContent = text;
    }
    const chart = row.insertCell();
    for (const percent of errors) {
      const bar = chart.appendChild(document.createElement("i"));
      bar.style.height = `${2 + percent * 9}px`;
      bar.classList.toggle("high", percent > 1.5);
    }
  }
}

choice.addEventListener("change", draw);
draw();
