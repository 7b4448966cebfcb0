-- Sound objects to start from, which chance alone would seldom make. Each is an expression with several values.
return {
  [[tide.ones(2, 3):requires_grad_(), tide.arange(6):untyped_storage(), tide.eye(3):to_sparse(), tide.ones(2):type()]],
  [[tide.Generator(), tide.get_rng_state(), tide.distributions.Categorical(tide.ones(3)), tide.ones(2, 3).shape]],
  [[tide.placement("cpu", {0}), global(tide.ones(2, 3), tide.sbp.split(1)), tide.sbp.split(2), nn.Linear(3, 2)]],
  [[(function(model)
    local optimizer = tide.optim.Adam(model:parameters())
    model(tide.ones(2, 3)):sum():backward()
    return model, optimizer, model:parameters(), model:state_dict(), tide.optim.lr_scheduler.StepLR(optimizer, 2)
  end)(nn.Sequential({nn.Linear(3, 3), nn.BatchNorm1d(3), nn.ReLU()}))]],
  [[tide.compile(nn.Sequential({nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.ReLU()})), tide.ones(2, 2, 3, 3),
    tide.compile(function(x, y) return (x * 2):add_(y or 1):relu(), x:sum() end)]],
  [[nn.LSTM(3, 2), nn.MultiheadAttention(3, 1), nn.utils.rnn.pack_sequence({tide.ones(2, 3)}), tide.ones(2, 1, 3)]],
  [[(function(graph)
    return graph, graph:nodes(), graph:inputs(), graph:outputs(), graph:block(), graph:inputs()[1]:type()
  end)(tide.jit.trace(function(x) return tide.cat((x * tide.ones(3)):split(1)):max(1) end, tide.ones(2, 3)))]],
  [[(function(graph)
    local node = graph:find_node("prim::If")
    return graph, graph:nodes(), node:blocks(), node:blocks()[1]:nodes(), node:outputs(), graph:inputs()
  end)(tide.jit.trace(function(x)
    return tide.cond(x:sum():gt(0), tide.exp, function(y) return tide.jit.op(tide.neg, {name = "x"})(y) end, x)
  end, tide.ones(2, 3)))]],
  [[(function(dataset)
    return dataset, tide.data.DataLoader(dataset, {batch_size = 2}), tide.data.Subset(dataset, {1, 2})
  end)(tide.data.TensorDataset(tide.ones(3, 3), tide.tensor({1, 2, 1})))]],
  [[nn.OFRecordReader("records", {batch_size = 2}), nn.OFRecordReader("records")(), nn.OFRecordImageDecoder("image"),
    nn.OFRecordRawDecoder("label", {}, "int64"), tide.data.RecordDataset("records"), tide.data.RecordWriter("new")]],
  [[tide.image.load("picture.png"), tide.tensor_buffer({tide.image.load("picture.png")}), nn.image.Resize({3, 2}),
    nn.CropMirrorNormalize(), tide.data.DataLoader(tide.data.ImageFolder("pictures")), nn.image.decode()]],
}
