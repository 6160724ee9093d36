/** Opens and writes stores on its parent's orders, and ends with it. */
import { openLevelStore } from '../../dist/src/store/level-store.js'

let store

const orders = {
  open: async (folder) => void (store = await openLevelStore(folder)),
  close: () => store.close(),
  put: (key, length) => store.write([[key, Buffer.alloc(length, 1)]], { sync: false }),
  async keepWriting() {
    for (let count = 0; ; count++) await orders.put(`busy/${count % 50}`, 100_000)
  }
}

process.on('message', ([order, ...values]) => {
  orders[order](...values).then(
    () => process.send('done'),
    (error) => process.send(error.code)
  )
})
process.on('disconnect', () => process.exit())
process.send('ready')
