import { z } from 'zod'

export const invoiceSchema = z.object({ id: z.string(), supplier: z.string(), total: z.number().positive() })

export type Invoice = z.infer<typeof invoiceSchema>
