import { heading } from "./parts.js";

export const calibration = async () => ({ content: heading("Calibration") });
