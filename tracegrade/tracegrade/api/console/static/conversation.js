import { heading } from "./parts.js";

export const conversation = async () => ({ content: heading("Conversation") });
