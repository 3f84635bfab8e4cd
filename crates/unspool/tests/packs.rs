//! Converting and checking packs, as the commands do.

use std::fs;

use unspool::ErrorKind;
use unspool::internal::{Pack, Storage, Tensor, check_pack, convert_pack, is_pack};

#[test]
fn a_converted_pack_has_the_same_elements_and_damage_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["a.safetensors", "b.npz"].map(|name| folder.path().join(name));
    let tensors = vec![Tensor::of_bytes("x", "uint16", vec![2, 2], b"elements").unwrap()];
    Pack { tensors, ..Pack::default() }.save(&first, None, false, &Storage::default(), &|| true).unwrap();

    let storage = Storage::default();
    let convert = || convert_pack((&first, None), (&second, None), false, &storage, &|| true).map(drop);
    convert().unwrap();
    assert!(is_pack(&second, &storage));
    assert_eq!(convert().unwrap_err().kind(), ErrorKind::Io);
    let mut elements = [0; 8];
    check_pack(&second, &Storage::default()).unwrap().tensors[0].read_into(&mut elements, &|| true).unwrap();
    assert_eq!(&elements, b"elements");

    let mut bytes = fs::read(&second).unwrap();
    let at = bytes.windows(8).position(|window| window == b"elements").unwrap();
    bytes[at] ^= 1;
    fs::write(&second, bytes).unwrap();
    assert_eq!(check_pack(&second, &Storage::default()).err().unwrap().kind(), ErrorKind::Corrupt);
}

#[test]
fn an_interrupted_save_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for overwrite in [false, true] {
        assert!(
            Pack::default()
                .save(&folder.path().join("a.safetensors"), None, overwrite, &Storage::default(), &|| false)
                .is_err()
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}
