phases: {tasks: gym/own_environment:Slider-v0, steps: 4000}
control:
  hidden: [32, 32]
  discount: 0.8
  critic_network: {kind: residual_critic:BroNet, blocks: 1}
  critic_learning_rate: 3e-3
